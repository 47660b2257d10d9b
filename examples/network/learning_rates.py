"""How the learning rate changes the textbook XOR run. Usage: learning_rates.py [plot.html]"""

import sys

import plotly.graph_objects as go
from xor import report, textbook

path = sys.argv[1] if len(sys.argv) > 1 else "learning_rates.html"
figure = go.Figure(layout={"title": "XOR on a 2-2-1 sigmoid network, seed 0"})
for rate in (0.05, 0.2, 0.22, 0.9):
    networks = [textbook(seed, rate) for seed in range(40)]
    report(f"rate {rate}", networks)
    figure.add_scatter(y=networks[0].history_.errors, x0=4, dx=4, name=f"rate {rate}")
figure.update_xaxes(title="steps").update_yaxes(title="mean squared error", type="log")
figure.write_html(path)
print(f"wrote {path}")

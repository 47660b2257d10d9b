FROM python:3.11-slim-bookworm

COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --uid 1000 --home-dir /data sinnbot \
    && install -d -o sinnbot -g sinnbot /data /data/status \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +

USER sinnbot
WORKDIR /data
ENV SINNBOT_HOME=/data/cache SINNBOT_SOURCES="AAPL AMZN GOOG IBM MSFT"

HEALTHCHECK --interval=5m --timeout=1m --start-period=15m CMD ["sinnbot", "paper", "status"]
CMD ["sh", "-c", "[ -e sinnbot.toml ] || sinnbot paper init $SINNBOT_SOURCES && exec sinnbot paper run"]

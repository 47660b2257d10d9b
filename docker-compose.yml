name: sinnbot

# Ubuntu's snap of Docker starts no container that has no-new-privileges. The image has no setuid program instead.
x-confined: &confined
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  logging:
    driver: local

services:
  daemon:
    <<: *confined
    build: .
    stop_grace_period: 1m
    tmpfs: [/tmp]
    environment:
      # Taken from the shell or a .env file, where they are set.
      - SINNBOT_SOURCES=${SINNBOT_SOURCES:-AAPL AMZN GOOG IBM MSFT}
      - SINNBOT_ALERTS
      - SINNBOT_HEARTBEAT
      - APCA_API_KEY_ID
      - APCA_API_SECRET_KEY
    volumes:
      - data:/data

  # It is given none of the daemon's keys. Its secret is in /data/sinnbot.secret, unless one is set here.
  dashboard:
    <<: *confined
    build: .
    depends_on: [daemon]
    # On the first start, the daemon has yet to write the config.
    command: [sh, -c, "until [ -e sinnbot.toml ]; do sleep 1; done; exec sinnbot paper serve --host 0.0.0.0 --port 8000"]
    tmpfs: [/tmp]
    environment:
      - SINNBOT_DASHBOARD_SECRET
    healthcheck:
      test: [CMD, python, -I, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/static/style.css')"]
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - data:/data

volumes:
  data:

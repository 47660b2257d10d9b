name: sinnbot

x-confined: &confined
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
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
      - page:/data/status

  # It is given only the page's volume, so it cannot serve the trade log or the config.
  page:
    <<: *confined
    build: .
    command: [python, -I, -m, http.server, "8000", --directory, /data/status]
    healthcheck:
      test: [CMD, python, -I, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000')"]
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - page:/data/status:ro

volumes:
  data:
  page:

# Two replicas on PostgreSQL, behind Caddy for TLS. See docs/deployment.md.
name: ambit
services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ambit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since the server that first makes the database listens only on a socket, and then stops.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, ambit]
      interval: 5s

  ambit:
    build: ..
    init: true
    restart: unless-stopped
    deploy: { replicas: 2 }
    stop_grace_period: 20s
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      AMBIT_DATABASE_URL: postgresql://ambit@postgres/ambit
      # Apart from the URL, where a / or an @ in it would have to be escaped.
      PGPASSWORD: ${POSTGRES_PASSWORD}
    # Commands find their node here by port and process id, which mean something only in one container.
    tmpfs: ["/var/lib/ambit/nodes:uid=1000,gid=1000,mode=700"]
    volumes:
      - state:/var/lib/ambit
      - ${AMBIT_PROJECT:?Set AMBIT_PROJECT to the folder that holds ambit.yaml}:/project

  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      AMBIT_DOMAIN: ${AMBIT_DOMAIN:?Set AMBIT_DOMAIN}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  database:
  state:
  certificates:

# Two replicas on PostgreSQL, behind Caddy for TLS. See docs/deployment.md.
services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ambit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -U, ambit]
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
      AMBIT_DATABASE_URL: postgresql://ambit:${POSTGRES_PASSWORD}@postgres/ambit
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

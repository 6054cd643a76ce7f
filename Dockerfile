FROM node:22-bookworm AS build
WORKDIR /opt/ambit
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates git bubblewrap socat ripgrep \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node -m 700 /var/lib/ambit \
  && ln -s /opt/ambit/dist/cli.js /usr/local/bin/ambit
COPY --from=build /opt/ambit/package.json /opt/ambit/
COPY --from=build /opt/ambit/node_modules /opt/ambit/node_modules
COPY --from=build /opt/ambit/dist /opt/ambit/dist
ENV AMBIT_HOME=/var/lib/ambit
USER node
WORKDIR /project
VOLUME /var/lib/ambit
EXPOSE 8797
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:8797/health').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["ambit"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8797"]

# Debian rather than Alpine: Temporal's native module is built for glibc.
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
# `prepare` builds, which needs the sources. They come later so that this layer is cached.
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY src src
COPY workflows workflows
COPY activities activities
# The peers are dev dependencies too, so `--omit=dev` would drop them. This keeps them, at their locked versions.
# The S3 client is only an optional peer, so it is kept by name.
RUN npm run build && npm pkg delete devDependencies && npm pkg set 'dependencies[@aws-sdk/client-s3]=*' \
  && npm prune --ignore-scripts

FROM node:22-bookworm-slim
# The native module checks a Temporal server's certificate against the system's roots.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY examples examples
USER node
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9464/metrics').then((response) => process.exit(response.ok ? 0 : 1))"]
CMD ["node", "dist/src/cli/main.js", "worker", "examples/support.ts", "--metrics", "0.0.0.0:9464"]

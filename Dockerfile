FROM debian:12 AS build
WORKDIR /src
COPY . .
RUN ./dev package

FROM debian:12-slim
COPY --from=build /src/build/package/*.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates /tmp/*.deb \
 && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
 && useradd --system --uid 999 tidemark \
 && install -d -o tidemark -m 0700 /var/lib/tidemark
USER 999
ENV TIDEMARK_STATE=/var/lib/tidemark TIDEMARK_LISTEN=0.0.0.0:26257 TIDEMARK_HTTP=0.0.0.0:8080
VOLUME /var/lib/tidemark
EXPOSE 8080 26257
ENTRYPOINT ["tidemark"]
CMD ["--help"]

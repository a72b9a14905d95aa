# From the repository's root: docker build --file deploy/Dockerfile --tag didsend .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /built

# It has the C library and the root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /built/bin/didsend /usr/local/bin/didsend
ENV DIDSEND_CONFIG=/etc/didsend/didsend.toml
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/didsend"]
CMD ["serve"]

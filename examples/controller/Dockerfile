# From the root of the repository: docker build -f examples/controller/Dockerfile .
FROM golang:1.26 AS build
COPY . /src
RUN CGO_ENABLED=0 go build -C /src/examples/controller -trimpath -tags timetzdata -o /controller .

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /controller /controller
USER 65532
ENTRYPOINT ["/controller"]

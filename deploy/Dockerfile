# From the repository's root: docker build -f deploy/Dockerfile -t oml:local .
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/oml/venv \
 && /opt/oml/venv/bin/pip install --no-cache-dir --constraint constraints.txt \
    '.[librdkafka,avro,protobuf,object-store]'
COPY deploy/image/oml /opt/oml/bin/oml
RUN chmod 755 /opt/oml/bin/oml \
 && NUMBA_CACHE_DIR=/opt/oml/compiled python deploy/image/warm_up.py /opt/oml/bin/oml \
 && chmod -R a+rX /opt/oml/compiled

FROM python:3.11-slim
RUN groupadd --gid 10001 oml \
 && useradd --uid 10001 --gid oml --home-dir /var/lib/oml --shell /usr/sbin/nologin oml \
 && install -d -o oml -g oml /var/lib/oml
# The same path as above: Numba finds compiled code by the path of its source.
COPY --from=build /opt/oml /opt/oml
ENV PATH=/opt/oml/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    OML_LISTEN=0.0.0.0:9464
USER 10001:10001
WORKDIR /var/lib/oml
VOLUME /var/lib/oml
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:9464'); c.request('GET', '/livez'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["oml"]
CMD ["run", "--state", "/var/lib/oml"]

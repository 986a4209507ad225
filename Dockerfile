ARG BASE=python:3.15.1-slim-trixie

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY service service
RUN pip wheel --no-cache-dir --constraint constraints.txt --wheel-dir /wheels . \
    && python -m venv /opt/starfeed \
    && /opt/starfeed/bin/pip install --no-cache-dir --no-index --find-links /wheels starfeed

FROM $BASE
COPY --from=build /opt/starfeed /opt/starfeed
ENV PATH=/opt/starfeed/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    STARFEED_METRICS_ADDRESS=0.0.0.0:9464
RUN useradd --uid 10001 --user-group --create-home starfeed
# Numeric, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:9464/healthz', timeout=4)"]
# No shell in between, so that SIGTERM reaches the worker.
ENTRYPOINT ["starfeed"]
CMD ["run"]

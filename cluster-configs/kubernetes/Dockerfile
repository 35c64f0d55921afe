# One image for the scheduler, the workers and the CronJob. From the root of a clone:
#   docker build -f cluster-configs/kubernetes/Dockerfile -t REGISTRY/smapdask:0.2.0 .
FROM python:3.14-slim
COPY pyproject.toml README.md LICENSE /source/
COPY smapdask /source/smapdask
RUN pip install --no-cache-dir "/source[s3]" && useradd --create-home --uid 1000 smapdask
USER 1000
WORKDIR /home/smapdask
CMD ["smapdask", "--help"]

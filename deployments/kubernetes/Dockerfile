# From the root of a clone: docker build --file deployments/kubernetes/Dockerfile --tag riemdask .
ARG PYTHON=3.15
FROM python:${PYTHON}-slim

# Rasterio's wheels link to the system's expat.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY riemdask /source/riemdask
RUN pip install --no-cache-dir "/source[s3]"

# Compiled kernels and spilled data go to /tmp, since the pods' root file system is read-only.
# Workers keep freed memory for their next batch.
ENV HOME=/tmp MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432
RUN useradd --uid 1000 --home-dir /tmp riemdask
USER 1000:1000
WORKDIR /tmp
CMD ["riemdask", "--help"]

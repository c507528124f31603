# The dashboard and the scheduled job share this image. See docs/deployment.md.
FROM python:3.12-slim

ARG EXTRAS=notify
WORKDIR /src
COPY requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt
COPY . ./
RUN pip install --no-cache-dir ".[${EXTRAS}]"

# A new volume takes its owner from this folder.
RUN useradd --uid 10001 --create-home healthlib && install -d -o healthlib -g healthlib /project
USER 10001
WORKDIR /project
ENV PYTHONUNBUFFERED=1 STREAMLIT_SERVER_HEADLESS=true

EXPOSE 8501
CMD ["healthlib", "dashboard", "--address", "0.0.0.0", "--port", "8501"]

"""Sends one log record with the OpenTelemetry SDK, over HTTP and over gRPC. It runs in the SDK's own environment."""

import sys

from grpc import Compression
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource

http_port, grpc_port, token = sys.argv[1:]
login = {"authorization": f"Bearer {token}"}
provider = LoggerProvider(Resource({"service.name": "shop"}))
for exporter in (
    HttpExporter(f"http://127.0.0.1:{http_port}/v1/logs", headers=login),
    GrpcExporter(f"127.0.0.1:{grpc_port}", insecure=True, headers=login, compression=Compression.Gzip),
):
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
parts = {"body": "paid\nin full", "severity_text": "WARN", "attributes": {"cents": 250, "items": ["a", "b"]}}
provider.get_logger("checkout").emit(timestamp=1772366400_000000007, observed_timestamp=9, **parts)
provider.shutdown()

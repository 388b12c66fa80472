"""The least that a durable receiver does on the listeners' libraries: find whole messages, append, sync, answer.

python -m bench.bare_listeners KIND PORT FILE
"""

import asyncio
import os
import sys

import msgpack
import uvloop


def end_of_frames(data: bytes) -> int:
    if not data[:1].isdigit():
        return data.rfind(b"\n") + 1
    at = 0
    while (space := data.find(b" ", at)) > 0 and (end := space + 1 + int(data[at:space])) <= len(data):
        at = end
    return at


async def serve(kind: str, port: int, file: int) -> None:
    async def store(data: bytes) -> None:
        os.write(file, data)
        await asyncio.to_thread(os.fsync, file)

    async def syslog(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        rest = b""
        while data := await reader.read(1 << 20):
            data = rest + data
            end = end_of_frames(data)
            await store(data[:end])
            rest = data[end:]
        writer.close()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        unpacker = msgpack.Unpacker()
        while data := await reader.read(1 << 20):
            unpacker.feed(data)
            for _, entries, options in unpacker:
                await store(entries)
                writer.write(msgpack.packb({"ack": options["chunk"]}))
        writer.close()

    if kind in ("syslog", "forward"):
        server = await asyncio.start_server(syslog if kind == "syslog" else forward, "127.0.0.1", port, limit=1 << 20)
        await server.serve_forever()

    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    async def take(body: bytes, *_: object) -> bytes:
        if kind != "http":
            LogsData.FromString(body)
        await store(body)
        return b""

    if kind == "grpc":
        import grpc

        methods = {"Export": grpc.unary_unary_rpc_method_handler(take)}
        name = "opentelemetry.proto.collector.logs.v1.LogsService"
        service = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(name, methods)])
        service.add_insecure_port(f"127.0.0.1:{port}")
        await service.start()
        await service.wait_for_termination()

    from aiohttp import web

    async def post(request: web.BaseRequest) -> web.Response:
        return web.Response(body=await take(await request.read()))

    await (await asyncio.get_running_loop().create_server(web.Server(post), "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], int(sys.argv[2]), os.open(sys.argv[3], os.O_WRONLY | os.O_CREAT | os.O_APPEND)))

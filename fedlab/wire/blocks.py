"""Bytes that travel beside a message, because protobuf would copy them several times."""

from collections.abc import Sequence

from fedlab.proto.executor_pb2 import Bytes

Block = bytes | memoryview

_INLINE_BYTES = 2**19  # Of all in one message.
_SMALLEST_BLOCK = 4096


class Attachments:
    """The blocks of one message. They are views, which must not change until they are sent."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._room = _INLINE_BYTES

    def write(self, data: Block, message: Bytes) -> None:
        if len(data) < max(self._room, _SMALLEST_BLOCK):
            self._room -= len(data)
            message.inline = bytes(data)
        else:
            message.block = len(self.blocks)
            self.blocks.append(data)


def read_bytes(message: Bytes, blocks: Sequence[Block]) -> Block:
    if not message.HasField("block"):
        return message.inline
    if message.block not in range(len(blocks)):
        raise ValueError(f"The message refers to block {message.block}, which is missing.")
    return blocks[message.block]

"""The protocol's objects: those that handlers return, and those that they and the client are given."""

from __future__ import annotations

import binascii
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._record import BY_TYPE, Record, from_wire


class ContentBlock(Record):
    """The base of all that can stand in a result's `content`."""

    __slots__ = ()


class TextContent(ContentBlock):
    """A block of text."""

    __slots__ = ()

    def __init__(self, text: str, *, type: Literal["text"] = "text", **fields: Any) -> None:
        super().__init__(type=type, text=text, **fields)


class ImageContent(ContentBlock):
    """An image whose `data` is in base64 already."""

    __slots__ = ()

    def __init__(self, *, data: str, mime_type: str, type: Literal["image"] = "image", **fields: Any) -> None:
        super().__init__(type=type, data=data, mime_type=mime_type, **fields)


class AudioContent(ContentBlock):
    """A sound whose `data` is in base64 already."""

    __slots__ = ()

    def __init__(self, *, data: str, mime_type: str, type: Literal["audio"] = "audio", **fields: Any) -> None:
        super().__init__(type=type, data=data, mime_type=mime_type, **fields)


class Image(ImageContent):
    """An image from a file or from bytes. `format` is by default the file's extension, or `png`."""

    __slots__ = ()

    def __init__(
        self, path: str | os.PathLike[str] | None = None, data: bytes | None = None, format: str | None = None
    ) -> None:
        super().__init__(**_media("image", path, data, format, "png"))


class Audio(AudioContent):
    """A sound from a file or from bytes. `format` is by default the file's extension, or `wav`."""

    __slots__ = ()

    def __init__(
        self, path: str | os.PathLike[str] | None = None, data: bytes | None = None, format: str | None = None
    ) -> None:
        super().__init__(**_media("audio", path, data, format, "wav"))


class EmbeddedResource(ContentBlock):
    """A resource's contents: `uri`, `mimeType`, and `text` or a `blob` in base64."""

    __slots__ = ()

    def __init__(self, resource: Any, *, type: Literal["resource"] = "resource", **fields: Any) -> None:
        super().__init__(type=type, resource=resource, **fields)


class ResourceLink(ContentBlock):
    """A pointer to a resource that the client can read."""

    __slots__ = ()

    def __init__(
        self, *, uri: str, name: str, type: Literal["resource_link"] = "resource_link", **fields: Any
    ) -> None:
        super().__init__(type=type, uri=uri, name=name, **fields)


class CallToolResult(Record):
    """A tool's whole result. Without `content`, the structured content also goes as text."""

    __slots__ = ()

    def __init__(
        self,
        content: Sequence[Any] | None = None,
        *,
        structured_content: Any = None,
        is_error: bool = False,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        blocks = None if content is None else as_blocks([content] if isinstance(content, str) else content)
        super().__init__(content=blocks, structured_content=structured_content, is_error=is_error, meta=meta)

    @property
    def is_error(self) -> bool:
        return bool(self._fields.get("isError"))

    @property
    def task_id(self) -> str | None:
        """The task that the call has become, if it has, in any revision."""
        id: str | None = self._fields.get("task", self._fields).get("taskId")
        return id

    @property
    def task(self) -> Record | None:
        """That task's description, in revision 2025-11-25."""
        task: Record | None = from_wire(self._fields.get("task"))
        return task


class Message(Record):
    """One message of a prompt, whose content is text or a content block."""

    __slots__ = ()

    def __init__(self, content: Any, *, role: Literal["user", "assistant"]) -> None:
        super().__init__(role=role, content=as_blocks([content])[0])


class UserMessage(Message):
    """A message from the user."""

    __slots__ = ()

    def __init__(self, content: Any) -> None:
        super().__init__(content, role="user")


class AssistantMessage(Message):
    """A message from the model."""

    __slots__ = ()

    def __init__(self, content: Any) -> None:
        super().__init__(content, role="assistant")


class Completion(Record):
    """Suggestions for an argument, where a plain list cannot say that there are more."""

    __slots__ = ()

    def __init__(self, values: Sequence[str], total: int | None = None, has_more: bool | None = None) -> None:
        super().__init__(values=values, total=total, has_more=has_more)


class PromptReference(Record):
    """The prompt that a completion is for."""

    __slots__ = ()

    def __init__(self, name: str, *, type: Literal["ref/prompt"] = "ref/prompt") -> None:
        super().__init__(type=type, name=name)


class ResourceTemplateReference(Record):
    """The template that a completion is for."""

    __slots__ = ()

    def __init__(self, uri: str, *, type: Literal["ref/resource"] = "ref/resource") -> None:
        super().__init__(type=type, uri=uri)


BY_TYPE.update(
    {
        "text": TextContent,
        "image": ImageContent,
        "audio": AudioContent,
        "resource": EmbeddedResource,
        "resource_link": ResourceLink,
        "ref/prompt": PromptReference,
        "ref/resource": ResourceTemplateReference,
    }
)


def as_blocks(items: Sequence[Any]) -> list[Any]:
    return [TextContent(item) if isinstance(item, str) else item for item in items]


def _media(
    kind: str, path: str | os.PathLike[str] | None, data: bytes | None, format: str | None, usual: str
) -> dict[str, Any]:
    if path is not None and data is None:
        with open(path, "rb") as file:
            data = file.read()
        format = format or os.path.splitext(path)[1][1:]
    elif path is not None or data is None:
        raise ValueError("give either a path or data")
    format = (format or usual).lower()
    subtype = {"jpg": "jpeg", "svg": "svg+xml", "mp3": "mpeg", "m4a": "mp4"}.get(format, format)
    return {"data": binascii.b2a_base64(data, newline=False).decode(), "mime_type": f"{kind}/{subtype}"}

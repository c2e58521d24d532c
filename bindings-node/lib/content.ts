// Values by which a handler says what its result is, where its shape alone would not.

/** A content block of type `image` or `audio`. */
export class Media {
  readonly data: string;

  constructor(
    readonly type: "image" | "audio",
    data: Uint8Array | ArrayBuffer,
    readonly mimeType: string,
  ) {
    const bytes = asBytes(data);
    if (!bytes) throw new TypeError(`${type}() takes the data as a Uint8Array or an ArrayBuffer`);
    this.data = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
  }
}

/** Data that is sent as it is, whatever its members are called. */
export class Structured<T = unknown> {
  readonly #value: T;

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  toJSON(): T {
    return this.#value;
  }
}

/** An image. Return it alone, in a list with strings and other blocks, or inside a whole result. */
export function image(data: Uint8Array | ArrayBuffer, mimeType: string): Media {
  return new Media("image", data, mimeType);
}

/** A sound. Return it alone, in a list with strings and other blocks, or inside a whole result. */
export function audio(data: Uint8Array | ArrayBuffer, mimeType: string): Media {
  return new Media("audio", data, mimeType);
}

/** Marks data that would be taken for a whole result, such as an object whose `content` is an array. */
export function structured<T>(value: T): Structured<T> {
  return new Structured(value);
}

export function asBytes(value: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return value instanceof ArrayBuffer ? new Uint8Array(value) : undefined;
}

// Methods that can be taken from their object, as in `(args, { log }) => …`.

/** Binds each method when it is read, so that an object whose methods go unused costs nothing. */
export function bindMethods({ prototype }: { prototype: object }): void {
  for (const [name, { value: method }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    if (name === "constructor" || typeof method !== "function") continue;
    Object.defineProperty(prototype, name, {
      get() {
        return method.bind(this);
      },
      set(value) {
        Object.defineProperty(this, name, { value, writable: true, configurable: true });
      },
    });
  }
}

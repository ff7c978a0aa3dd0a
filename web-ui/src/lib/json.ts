declare global {
  interface JSON {
    rawJSON?: (text: string) => object;
  }
}

/**
 * Like `JSON.parse`, but a number that JavaScript would round or respell (a long, a decimal) becomes
 * an object that `JSON.stringify` writes back digit for digit. Browsers without `rawJSON` round it.
 */
export function parseExact(text: string): unknown {
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    typeof value === "number" && JSON.rawJSON && context?.source && context.source !== String(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}

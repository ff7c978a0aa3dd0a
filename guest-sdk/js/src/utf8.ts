/**
 * QuickJS has no UTF-8 codec, and a loop in JavaScript is slow. These go through built-ins instead,
 * by way of *byte strings*, which have one character for each byte.
 */

export const toByteString = (bytes: Uint8Array): string => atob(bytes.toBase64());
export const fromByteString = (bytes: string): Uint8Array => Uint8Array.fromBase64(btoa(bytes));

/** Throws a URIError if the bytes are not UTF-8. */
export const decodeByteString = (bytes: string): string => decodeURIComponent(escape(bytes));
export const encodeByteString = (text: string): string =>
  unescape(encodeURIComponent(text.toWellFormed()));

export const encodeText = (text: string): Uint8Array => fromByteString(encodeByteString(text));

const SEQUENCE = /[\xc2-\xf4][\x80-\xbf]{0,3}|[\x80-\xff]/g;

/** Bytes that are not UTF-8 become U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  const attempt = (part: string, otherwise: () => string) => {
    try {
      return decodeByteString(part);
    } catch {
      return otherwise();
    }
  };
  const whole = toByteString(bytes);
  return attempt(whole, () => whole.replace(SEQUENCE, (part) => attempt(part, () => "\ufffd")));
}

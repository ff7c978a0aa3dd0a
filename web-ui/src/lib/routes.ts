/** A page's address, with each interpolated name escaped. */
export function route(parts: TemplateStringsArray, ...names: string[]): string {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

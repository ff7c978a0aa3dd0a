/** What the component's runtime provides, and the globals that globals.ts adds to it. */

declare module "wasmill:abi/host@1.0.0" {
  const host: import("./abi").Host;
  export default host;
}

declare module "wasi:random/random@0.2.12" {
  const random: { getRandomBytes(length: bigint): Uint8Array };
  export default random;
}

declare function atob(base64: string): string;
declare function btoa(bytes: string): string;

interface Uint8Array {
  toBase64(): string;
}

interface Uint8ArrayConstructor {
  fromBase64(base64: string): Uint8Array;
}

declare const console: import("./globals").Globals["console"];
declare const crypto: import("./globals").Globals["crypto"];
declare const TextDecoder: import("./globals").Globals["TextDecoder"];
declare const TextEncoder: import("./globals").Globals["TextEncoder"];

// What src/lib.rs exports, through the runtime.js that the build writes.

export interface Asked {
  security?: number;
  log2PFail?: number;
  log2PFailPerBootstrap?: number;
  allowInsecure: boolean;
}

type File = Uint8Array<ArrayBuffer>;

export default function init(): Promise<unknown>;
export function initSync(source: { module: BufferSource }): unknown;
export function describe(program: Uint8Array): string;
export function keygen(program: Uint8Array, goal: Asked): File[];
export function encrypt(program: Uint8Array, goal: Asked, key: Uint8Array, inputs: string): File[];
export function saturation(program: Uint8Array, inputs: string): string[];
export function decrypt(program: Uint8Array, key: Uint8Array, results: Uint8Array): string;

/** A file that Lathe wrote: a program, keys or ciphertexts. */
export type Bytes = Uint8Array | ArrayBuffer;

/** A number, or nested lists of them. A string is a numeral. */
export type Input = number | bigint | boolean | string | ArrayLike<Input>;

/** Numbers, or BigInts throughout if the output's range passes 2^53 - 1. A label may be a string. */
export type Output = number | bigint | string | Output[];

export type Inputs = Record<string, Input>;
export type Outputs = Record<string, Output>;

/** The range and the shape of an input or an output, in one case. */
export interface Port {
  /** It is absent for integers. The ends of a real port are real, and those of a label count the labels. */
  kind?: "real" | "label";
  labels?: (string | number)[];
  /** The name of each element of a model's input, in the order in which to give them, if the model has names. */
  features?: string[];
  /** How far a real output can be from the result on real numbers, if that is proven. */
  errorBound?: number;
  low: number | bigint;
  high: number | bigint;
  shape: number[];
  /** The evaluator sees an input that is not secret. */
  secret: boolean;
}

/** What keys are held to. A probability is a number, or text such as "2^-40". */
export interface Goal {
  /** In bits. The default is 128, or what the program was compiled for if that is higher. */
  security?: number;
  /** Of a whole run. The default is 2^-128. */
  pFail?: number | string;
  /** In place of `pFail`. */
  pFailPerBootstrap?: number | string;
  /** Waives the goal. It is for tests. */
  allowInsecure?: boolean;
}

/** The files that `lathe keygen` writes. */
export interface Keys {
  /** Encrypts and decrypts. Keep it from others. */
  secret: Uint8Array<ArrayBuffer>;
  /** Goes to whoever evaluates. */
  evaluation: Uint8Array<ArrayBuffer>;
  /** Lets others encrypt, if the program was compiled to take a public key. */
  public?: Uint8Array<ArrayBuffer>;
}

/** Makes keys, encrypts and decrypts for one program. It blocks its thread, so a page calls it in a worker. */
export class Client {
  private constructor();
  /** Reads a client file, or a whole program in its place. */
  static load(file: Bytes, goal?: Goal): Promise<Client>;
  readonly name: string;
  /** How many cases one run takes. */
  readonly batch: number;
  readonly inputs: Record<string, Port>;
  readonly outputs: Record<string, Port>;
  /** Makes a key set, unless the program misses the goal. */
  keygen(): Keys;
  /** Checks one case against its ranges, and encrypts it under a secret or a public key. */
  encrypt(key: Bytes, inputs: Inputs): Uint8Array<ArrayBuffer>;
  /** Encrypts several cases, and returns the ciphertexts of each run. */
  encryptCases(key: Bytes, cases: Inputs[]): Uint8Array<ArrayBuffer>[];
  /** Returns a warning for each input of a model that lies outside its calibrated range. `encrypt` logs them. */
  saturation(inputs: Inputs): string[];
  /** Decrypts the results of one case. */
  decrypt(secretKey: Bytes, results: Bytes): Outputs;
  /** Decrypts the results of several runs, and returns the outputs of each case. */
  decryptCases(secretKey: Bytes, runs: Bytes[]): Outputs[];
}

export interface Job {
  id: string;
  program: string;
  keys: string;
  state: "queued" | "running" | "done" | "failed" | "cancelled";
  /** From 0 to 1. */
  progress: number;
  error: string | null;
}

export interface Abortable {
  signal?: AbortSignal;
}

export interface Waiting extends Abortable {
  /** Is told the state of the job, each time that it is asked for. */
  onProgress?: (job: Job) => void;
}

/** The inputs of a job that are not in the file that it is sent. */
export interface OtherInputs {
  /** Shares: the ids of uploaded inputs, or of jobs that are done. */
  ciphertexts?: string[];
  /** Secret inputs by name, each as "ID" or "ID:OUTPUT". */
  feed?: Record<string, string>;
  /** Public inputs. */
  input?: Inputs;
}

/** Calls a `lathe serve`. Programs, keys and jobs are named by their ids. */
export class Server {
  constructor(url: string | URL, options?: { token?: string });
  /** Fetches the client file of a program, for `Client.load`. */
  clientFile(program: string, options?: Abortable): Promise<Uint8Array<ArrayBuffer>>;
  /** Fetches a whole program. One with an assumption about a secret has no client file. */
  programFile(program: string, options?: Abortable): Promise<Uint8Array<ArrayBuffer>>;
  /** Stores a program, and returns its id. */
  uploadProgram(file: Bytes, options?: Abortable): Promise<string>;
  /** Stores evaluation keys, and returns their id. Any other kind of file is refused before it is sent. */
  uploadKeys(evaluationKeys: Bytes, options?: Abortable): Promise<string>;
  /** Stores a share of the inputs of later jobs, and returns its id. */
  uploadInputs(ciphertexts: Bytes, options?: Abortable): Promise<string>;
  /** Submits a job, waits for its results, and deletes it however that ends. */
  evaluate(
    program: string,
    keys: string,
    inputs: Bytes | null,
    options?: OtherInputs & Waiting,
  ): Promise<Uint8Array<ArrayBuffer>>;
  submit(program: string, keys: string, inputs: Bytes | null, options?: OtherInputs & Abortable): Promise<Job>;
  job(id: string, options?: Abortable): Promise<Job>;
  /** Waits for a job, through an outage of up to a minute, and returns its results. */
  result(id: string, options?: Waiting): Promise<Uint8Array<ArrayBuffer>>;
  cancel(id: string): Promise<Job>;
  delete(kind: "jobs" | "inputs" | "keys" | "programs", id: string): Promise<void>;
}

/**
 * `invalid` is a file or a value that cannot be accepted, `unsafe` a program that misses the goal, and `system` a lack
 * of memory or of randomness. `unreachable` and `refused` are about a server, and a `job` failed or was cancelled.
 */
export type ErrorKind = "invalid" | "unsafe" | "system" | "unreachable" | "refused" | "job";

export class LatheError extends Error {
  private constructor();
  readonly kind: ErrorKind;
  /** The HTTP status of a refusal. */
  readonly status?: number;
}

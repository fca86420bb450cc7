// The codecs name each field as they read it, so a Reader that takes notes is all the tracer needs to know of records.
import { Reader } from '../../protocol/reader.js';

export interface Field {
  readonly name: string;
  /** With its length, if it has one. Empty for bytes that are not kept. */
  readonly bytes: Buffer;
  readonly value: boolean | number | bigint | string | Buffer | null;
  /** A `count` opens a vector. Of a `secret` only the length is kept, and of `unread` bytes their number, as the value. */
  readonly kind?: 'count' | 'secret' | 'unread';
}

const SECRETS = ['passwd', 'auth', 'token'];
/** An ACL's id is a password's hash under `digest`, and people type the password itself under `auth`. */
const PUBLIC_SCHEMES: unknown[] = ['world', 'ip', 'sasl', 'x509'];

export class FieldReader extends Reader {
  readonly fields: Field[] = [];

  override bool(field: string): boolean {
    return this.#note(field, this.offset, super.bool(field));
  }

  override int(field: string): number {
    return this.#note(field, this.offset, super.int(field));
  }

  override long(field: string): bigint {
    return this.#note(field, this.offset, super.long(field));
  }

  override millis(field: string): number {
    return this.#note(field, this.offset, super.millis(field));
  }

  override buffer(field: string): Buffer | null {
    return this.#note(field, this.offset, super.buffer(field));
  }

  override nullableString(field: string): string | null {
    return this.#note(field, this.offset, super.nullableString(field));
  }

  override count(field: string): number {
    return this.#note(field, this.offset, super.count(field), 'count');
  }

  /** Secrets are dropped here, so that no format can show them. */
  #note<Value extends Field['value']>(name: string, start: number, value: Value, kind?: 'count'): Value {
    const size = this.offset - start - 4;
    const isSecret = SECRETS.includes(name) || (name === 'id' && !PUBLIC_SCHEMES.includes(this.fields.at(-1)?.value));
    if (isSecret && size > 0)
      this.fields.push({ name, bytes: this.bytes.subarray(start, start + 4), value: size, kind: 'secret' });
    else this.fields.push({ name, bytes: this.bytes.subarray(start, this.offset), value, kind });
    return value;
  }
}

export function unread(count: number): Field {
  return { name: 'undecoded', bytes: Buffer.alloc(0), value: count, kind: 'unread' };
}

/** The value of the first field of that name. */
export function fieldValue(fields: readonly Field[], name: string): Field['value'] | undefined {
  return fields.find((field) => field.name === name)?.value;
}

/** The strings of that name: a vector's items, or the one string. */
export function stringsOf(fields: readonly Field[], name: string): string[] {
  return fields.flatMap((field) => (field.name === name && typeof field.value === 'string' ? [field.value] : []));
}

// SHA-256, as in FIPS 180-4, fed piece by piece. The browser's own takes only a whole file, and only over HTTPS.

const PRIMES = [];
for (let n = 2; PRIMES.length < 64; n++) if (PRIMES.every((prime) => n % prime)) PRIMES.push(n);

// The first 32 bits after the point of a prime's root, in whole numbers, since browsers round Math.cbrt differently.
function rootBits(prime, degree) {
  const scaled = BigInt(prime) << (32n * degree);
  let root = 0n;
  for (let bit = 1n << 36n; bit; bit >>= 1n) if ((root | bit) ** degree <= scaled) root |= bit;
  return Number(BigInt.asIntN(32, root));
}

const START = Int32Array.from(PRIMES.slice(0, 8), (prime) => rootBits(prime, 2n));
const ROUNDS = Int32Array.from(PRIMES, (prime) => rootBits(prime, 3n));
const BLOCK_BYTES = 64;

const turn = (word, bits) => (word >>> bits) | (word << (32 - bits));

export class Sha256 {
  #state = START.slice();
  #words = new Int32Array(64);
  #length = 0;

  // Every piece has a whole number of blocks, apart from the last, which goes to `finish`.
  add(bytes) {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let at = 0; at < bytes.length; at += BLOCK_BYTES) this.#block(view, at);
    this.#length += bytes.length;
  }

  finish(bytes) {
    const bits = BigInt(this.#length + bytes.length) * 8n;
    const padded = new Uint8Array(Math.ceil((bytes.length + 9) / BLOCK_BYTES) * BLOCK_BYTES);
    padded.set(bytes);
    padded[bytes.length] = 0x80;
    new DataView(padded.buffer).setBigUint64(padded.length - 8, bits);
    this.add(padded);
    return Array.from(this.#state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
  }

  #block(view, at) {
    const words = this.#words, state = this.#state;
    for (let i = 0; i < 16; i++) words[i] = view.getInt32(at + 4 * i);
    for (let i = 16; i < 64; i++) {
      const early = words[i - 15], late = words[i - 2];
      const mixed = (turn(early, 7) ^ turn(early, 18) ^ (early >>> 3)) + (turn(late, 17) ^ turn(late, 19) ^ (late >>> 10));
      words[i] = words[i - 16] + words[i - 7] + mixed;
    }
    let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
    for (let i = 0; i < 64; i++) {
      const first = (h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + ROUNDS[i] + words[i]) | 0;
      const second = ((turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
      h = g, g = f, f = e, e = (d + first) | 0;
      d = c, c = b, b = a, a = (first + second) | 0;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
  }
}

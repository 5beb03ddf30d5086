// Load a trace into Perfetto's trace processor, and print the raw answer to one SQL query.
//
//     node trace_processor.js ENGINE_BUNDLE TRACE QUERY
//
// ENGINE_BUNDLE is the web worker of Perfetto's viewer, with its WebAssembly files beside it.

const fs = require("fs"), path = require("path"), vm = require("vm");
const [bundle, trace, query] = process.argv.slice(2);

// The numbers are those of TraceProcessorRpc, in Perfetto's trace_processor.proto.
const MESSAGE = 1, REQUEST = 2, TRACE_DATA = 101, QUERY_ARGUMENTS = 103, SQL = 1;
const APPEND = 1, FINALISE = 2, QUERY = 3;
const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >> 7)]);
const field = (number, bytes) => [...varint(8 * number + 2), ...varint(bytes.length), ...bytes];
const request = (method, rest = []) => field(MESSAGE, [8 * REQUEST, method, ...rest]);

// This is as much of a browser as the worker needs.
const worker = {
  console, crypto: require("crypto").webcrypto, performance, setTimeout, URL, TextDecoder, Uint8Array,
  WorkerGlobalScope: class {},
  location: { href: "engine_bundle.js" },
  XMLHttpRequest: class {
    open(_, name) { this.response = fs.readFileSync(path.join(path.dirname(bundle), name)); }
    send() {}
  },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(bundle, "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({
  data: Uint8Array.from([
    ...request(APPEND, field(TRACE_DATA, fs.readFileSync(trace))),
    ...request(FINALISE),
    ...request(QUERY, field(QUERY_ARGUMENTS, field(SQL, Buffer.from(query)))),
  ]),
}));

// Serves Prisma's WASM query engine over the HTTP interface of the native one.
"use strict";
const { createHash, timingSafeEqual } = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");
const { text } = require("node:stream/consumers");

// name, "char", regclass and void, then name[]: the adapter refuses them, and LiteLLM's catalog queries return them.
const TEXT_TYPES = new Map([[19, 25], [18, 25], [2205, 25], [2278, 25], [1003, 1009]]);

/** A sandbox can fill the disk. PostgreSQL then serves the connections that it has, but may refuse new ones. */
function keepFull(pool) {
  // The pool's own method closes a connection after any error, such as a write that had no room.
  pool.query = async (...query) => {
    const client = await pool.connect();
    return client.query(...query).finally(client.release);
  };
  const { max } = pool.options;
  const fill = () => pool.totalCount < max && Promise.allSettled(Array.from({ length: max }, () => pool.query("")));
  setInterval(fill, 2000);
}

function openPool() {
  const pg = require("pg");
  // LiteLLM rewrites DATABASE_URL into Prisma's dialect. Only its timeouts and pool size are wanted from there.
  const tuning = new URL(process.env.DATABASE_URL).searchParams;
  const url = new URL(process.env.KEYLESS_DATABASE_URL);
  url.searchParams.set("uselibpqcompat", "true");
  url.searchParams.set("options", `${tuning.get("options") ?? ""} -c TimeZone=UTC`.trim());
  pg.types.setTypeParser(1003, pg.types.getTypeParser(1009));
  const isOnThisHost = url.searchParams.get("host")?.startsWith("/");
  const pool = new pg.Pool({
    connectionString: url.href,
    max: Number(tuning.get("connection_limit") ?? 10),
    connectionTimeoutMillis: 30_000,
    ...(isOnThisHost && { idleTimeoutMillis: 0 }),
  });
  if (isOnThisHost) keepFull(pool);
  // Without listeners, a restart of the database would end this process.
  pool.on("error", (error) => console.error(`Database connection lost: ${error.message}`));
  pool.on("connect", (client) => {
    client.on("error", () => {});
    client.connection.prependListener("rowDescription", ({ fields }) => {
      for (const field of fields) field.dataTypeID = TEXT_TYPES.get(field.dataTypeID) ?? field.dataTypeID;
    });
  });
  return pool;
}

async function startEngine(schema) {
  const { PrismaPg } = require("@prisma/adapter-pg");
  const { bindAdapter } = require("@prisma/driver-adapter-utils");
  const runtime = `${__dirname}/node_modules/@prisma/client/runtime/query_engine_bg.postgresql`;
  const glue = require(`${runtime}.js`);
  const wasm = await WebAssembly.instantiate(fs.readFileSync(`${runtime}.wasm`), { "./query_engine_bg.js": glue });
  glue.__wbg_set_wasm(wasm.instance.exports);
  const adapter = bindAdapter(new PrismaPg(openPool()));
  const options = {
    datamodel: schema.replace(/^generator\s+\w+\s*\{/m, '$&\n  previewFeatures = ["driverAdapters"]'),
    env: { DATABASE_URL: process.env.DATABASE_URL },
    datasourceOverrides: {},
    configDir: "/",
    logLevel: "error",
    logQueries: false,
    engineProtocol: "json",
  };
  const engine = new glue.QueryEngine(options, console.error, adapter);
  await engine.connect("{}");
  return { engine, adapter };
}

/** The engine reports a driver's error by number. LiteLLM needs its text, and P1001 to tell that the database is down. */
function explain(adapter, error) {
  const cause = error.error_code === "P2036" && adapter.errorRegistry.consumeError(error.meta.id)?.error;
  if (!cause) return error;
  return { ...error, error_code: "P1001", message: `Can't reach database server: ${cause.message || cause.code}` };
}

function toError(adapter, error) {
  const explained = explain(adapter, error);
  return { error: explained.message, user_facing_error: explained };
}

async function answer({ engine, adapter }, models, request) {
  const { toRequest, toReply } = require("./translate.cjs");
  const body = await text(request);
  if (request.url === "/status") return { status: "ok" };
  if (request.url === "/") {
    const { query, batch, transaction } = JSON.parse(body);
    const translated = batch
      ? { batch: batch.map((item) => toRequest(models, item.query)), transaction: transaction ? {} : undefined }
      : toRequest(models, query);
    const reply = JSON.parse(await engine.query(JSON.stringify(translated), "{}", request.headers["x-transaction-id"]));
    return reply.errors ? { errors: reply.errors.map((item) => toError(adapter, item.user_facing_error)) } : toReply(reply);
  }
  const [, id, verb] = /^\/transaction\/(?:start|([^/]+)\/(commit|rollback))$/.exec(request.url) ?? [];
  if (!verb && request.url !== "/transaction/start") throw new Error(`There is no route ${request.url}.`);
  const reply = JSON.parse(await (verb ? engine[`${verb}Transaction`](id, "{}") : engine.startTransaction(body, "{}")));
  return reply.message ? { errors: [toError(adapter, reply)] } : reply;
}

const digest = (value) => createHash("sha256").update(value).digest();

async function serve(port) {
  // Any local account can reach the port, and the engine has full access to the database.
  const token = process.env.KEYLESS_ENGINE_TOKEN;
  if (!token) throw new Error("KEYLESS_ENGINE_TOKEN is not set. Start LiteLLM through serve.py.");
  const login = digest(`Bearer ${token}`);
  const schema = fs.readFileSync(process.env.PRISMA_DML_PATH, "utf8");
  const models = require("./translate.cjs").readModels(schema);
  const prisma = await startEngine(schema);
  const server = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    if (!timingSafeEqual(digest(request.headers.authorization ?? ""), login)) {
      response.writeHead(401, { connection: "close" }).end("Only the proxy may use this engine.");
      return;
    }
    try {
      const reply = JSON.stringify(await answer(prisma, models, request));
      response.writeHead(200, { "content-type": "application/json" }).end(reply);
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  server.listen(port, "127.0.0.1", () => {
    const { address: ip, port } = server.address();
    const fields = { message: `Started query engine http server on http://${ip}:${port}`, ip, port };
    console.log(JSON.stringify({ target: "query_engine::server", fields }));
  });
  // A proxy that was killed cannot stop its engine.
  const parent = process.ppid;
  setInterval(() => process.ppid === parent || process.exit(), 2000);
}

if (process.argv.includes("--version")) {
  console.log(`query-engine ${require("@prisma/engines-version").enginesVersion}`);
} else {
  serve(Number(process.argv[process.argv.indexOf("-p") + 1]));
}

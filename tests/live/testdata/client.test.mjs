// TestJavaScriptClient runs this with the URL of its server. The process must
// end by itself, so a closed client may leave no socket and no timer.
import assert from "node:assert/strict";
import { before, test } from "node:test";

import { connect, LiveError } from "../../../live/client.mjs";

const server = process.argv[2];
const control = async (name, body) => (await fetch(`${server}/${name}`, { method: "POST", body: JSON.stringify(body) })).text();
const put = (collection, _id, u) => control("command", { update: collection, updates: [{ q: { _id }, u, upsert: true }] });
const remove = (collection, _id) => control("command", { delete: collection, deletes: [{ q: { _id }, limit: 1 }] });
const putItem = (id, kind, fields) => put("items", id, { _part: "a", kind, ...fields });
const offer = (name) =>
  put("_subscribables", name, { targetCollection: "rows", params: { kind: { field: "kind", type: "string" } }, allow: [{ everyone: true }] });
const token = (claims) => control("token", { sub: "ann", part: "a", ...claims });
const expiringIn = (seconds) => token({ exp: Math.ceil(Date.now() / 1000) + seconds });
const ids = (rows) => rows.map((row) => row._id);

/** Returns a callback with `next()`, which gives its arguments one by one. */
function recorder() {
  const values = [], readers = [];
  const callback = (value) => (readers.length ? readers.shift()(value) : values.push(value));
  callback.next = () => (values.length ? Promise.resolve(values.shift()) : new Promise((resolve) => readers.push(resolve)));
  callback.unread = values;
  return callback;
}

function open(t, options) {
  const api = connect(`${server.replace("http", "ws")}/live`, { token, retryMs: 20, onError: assert.ifError, ...options });
  t.after(api.close);
  return api;
}

before(async () => {
  await control("up");
  await offer("kind");
});

test("hands over the whole result after each change, until unsubscribed", async (t) => {
  await putItem(1, "a", { n: 1 });
  const api = await open(t, { token: await token() });
  const onData = recorder(), other = recorder();
  const subscription = await api.subscribe_kind({ kind: "a" }, onData);
  await api.subscribe_kind({ kind: "a" }, other);
  const first = await onData.next();
  assert.equal(subscription.data, first);

  await putItem(2, "a", { n: 2 });
  const second = await onData.next();
  assert.deepEqual([ids(first), ids(second)], [[1], [1, 2]]);
  assert.equal(second[0], first[0], "an unchanged row is the same object");
  await putItem(1, "a", { n: 3 });
  assert.deepEqual((await onData.next()).map((row) => row.n), [3, 2]);
  await remove("items", 1);
  assert.deepEqual(ids(await onData.next()), [2]);
  assert.deepEqual(ids(subscription.data), [2]);

  const { unsubscribe } = subscription;
  unsubscribe();
  await remove("items", 2);
  while ((await other.next()).length > 0);
  assert.deepEqual(onData.unread, []);
});

test("rejects what the server refuses", async (t) => {
  const api = open(t);
  await assert.rejects(api.subscribe_absent({}), (error) => error instanceof LiveError && error.code === -32601);
  await assert.rejects(api.subscribe_kind({ kind: 5 }), { code: -32602 });
  assert.deepEqual((await api.subscribe_kind({ kind: "none" })).data, []);
  api.close();
  await assert.rejects(api.subscribe_kind({ kind: "none" }), /closed/);
  await assert.rejects(open(t, { token: "wrong" }).subscribe_kind({ kind: "none" }), { code: -32002 });
  await assert.rejects(open(t, { token: () => Promise.reject(new Error("no login")), onError() {} }).subscribe_kind({ kind: "none" }), /no login/);
});

test("merges volatile fields into a copy of the row", async (t) => {
  await putItem(3, "v", { cpu: 1, disk: { used: 1, size: 9 } });
  const onData = recorder();
  await open(t).subscribe_kind({ kind: "v" }, onData);
  const [stored] = await onData.next();
  await control("volatile", { id: 3, fields: { cpu: 2, "disk.used": 5 } });
  assert.deepEqual(await onData.next(), [{ ...stored, cpu: 2, disk: { used: 5, size: 9 } }]);
  assert.deepEqual([stored.cpu, stored.disk.used], [1, 1]);
});

test("reconnects, and catches up with what it missed", async (t) => {
  await offer("passing");
  await putItem(4, "r");
  const onConnection = recorder(), onData = recorder(), onState = recorder(), onError = recorder();
  const api = open(t, { onConnection, onError });
  await api.subscribe_kind({ kind: "r" }, onData);
  const passing = await api.subscribe_passing({ kind: "r" }, null, onState);
  assert.deepEqual([await onConnection.next(), ids(await onData.next())], [true, [4]]);

  await control("down");
  assert.equal(await onConnection.next(), false);
  const askedWhileDown = api.subscribe_kind({ kind: "r" });
  await remove("items", 4);
  await putItem(5, "r");
  await remove("_subscribables", "passing");
  await control("up");
  assert.deepEqual([ids(await onData.next()), ids((await askedWhileDown).data)], [[5], [5]]);
  assert.deepEqual([await onState.next(), (await onError.next()).code, passing.data], ["errored", -32601, []]);

  await offer("passing");
  assert.deepEqual([await onState.next(), ids(passing.data)], ["ok", [5]]);
  await remove("_subscribables", "passing");
  assert.deepEqual([await onState.next(), passing.data], ["deleted", []]);
});

test("renews its token before that expires", async (t) => {
  const onConnection = recorder(), asked = recorder();
  let count = 0;
  const api = open(t, { onConnection, token: () => (asked(count), count++ ? token() : expiringIn(4)) });
  assert.deepEqual([await asked.next(), await asked.next()], [0, 1]);
  await api.subscribe_kind({ kind: "none" });
  assert.deepEqual(onConnection.unread, [true]);
});

test("outlives an exception in a callback", async (t) => {
  const onError = recorder();
  const subscription = await open(t, { onError }).subscribe_kind({ kind: "e" }, () => { throw new Error("render"); });
  await putItem(6, "e");
  assert.deepEqual([(await onError.next()).message, (await onError.next()).message, ids(subscription.data)], ["render", "render", [6]]);
});

test("leaves a connection that has gone silent", async (t) => {
  const sockets = [], sent = recorder(), onConnection = recorder(), onData = recorder();
  class Swallowing extends WebSocket {
    constructor(url) {
      super(url);
      sockets.push(this);
    }
    send(text) {
      sent(JSON.parse(text).method);
      if (!this.dead) super.send(text);
    }
  }
  await open(t, { WebSocket: Swallowing, onConnection, heartbeatMs: 20, timeoutMs: 2000 }).subscribe_kind({ kind: "s" }, onData);
  for (let pings = 0; pings < 3; ) if ((await sent.next()) === "ping") pings++;
  assert.deepEqual([await onConnection.next(), await onData.next(), sockets.length], [true, [], 1]);

  Object.assign(sockets[0], { dead: true, onmessage: null });
  await putItem(7, "s");
  assert.deepEqual([await onConnection.next(), await onConnection.next(), ids(await onData.next())], [false, true, [7]]);
});

test("stays deleted through a reconnect while no view writes the target", async (t) => {
  await put("_subscribables", "orphan", { targetCollection: "mistyped", allow: [{ everyone: true }] });
  const onData = recorder(), onState = recorder();
  const subscription = await open(t).subscribe_orphan({}, onData, onState);
  assert.deepEqual([subscription.state, await onData.next()], ["deleted", []]);
  await control("down");
  await control("up");
  await onData.next();
  assert.deepEqual(onState.unread, ["deleted"]);
});

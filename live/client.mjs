// The client of actorview's live subscriptions, for browsers and Node.
//
//   const api = connect("wss://example.com/live", { token: fetchToken });
//   const { data, unsubscribe } = await api.subscribe_venue_detail({ venue_id: 7 }, render);

const TOKEN_REFUSED = -32002;
const IDENTITY_CHANGED = -32003;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** A refusal by the server, whose `code` is that of its JSON-RPC error. */
export class LiveError extends Error {
  constructor({ code, message }) {
    super(message);
    this.name = "LiveError";
    this.code = code;
  }
}

/**
 * Returns an object with `close()`, and `subscribe_<name>(params, onData, onState)`
 * for each subscribable.
 *
 * @param {string} url
 * @param {object} options
 * @param {string | (() => string | Promise<string>)} options.token
 *   A function is asked for each connection, and again before a JWT expires.
 * @param {(connected: boolean) => void} [options.onConnection]
 * @param {(error: Error) => void} [options.onError] Gets the errors that no promise does.
 * @param {number} [options.retryMs] The first pause before a reconnect. It doubles, up to 40 times that.
 * @param {number} [options.heartbeatMs] The silence after which the server is asked for a sign of life.
 * @param {number} [options.timeoutMs] How long that sign, or a new connection, may take.
 * @param {typeof WebSocket} [options.WebSocket] For a runtime that has none of its own.
 */
export function connect(url, options) {
  const client = new Client(url, options);
  return new Proxy({ close: () => client.close() }, {
    get: (own, key) =>
      typeof key === "string" && key.startsWith("subscribe_")
        ? (params, onData, onState) => client.subscribe(key.slice("subscribe_".length), params, onData, onState)
        : own[key],
  });
}

/** One socket. Its callbacks run in the order of the messages, which promises would not keep. */
class Connection {
  #socket;
  #calls = new Map();
  #lastId = 0;
  #timers = new Set();
  #limits;
  #onLost;
  /** The timer that notices silence, and whether a message is due before it fires. */
  #watchdog;
  #expecting = false;
  /** The subscriptions that the server has confirmed, by their id. */
  subscriptions = new Map();
  authenticated = false;

  constructor(socket, limits, { onOpen, onLost }) {
    this.#socket = socket;
    this.#limits = limits;
    this.#onLost = onLost;
    this.#expect(onLost);
    socket.onopen = () => {
      this.#heard();
      onOpen();
    };
    socket.onclose = socket.onerror = onLost; // Node sends no close after a failed connect.
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
  }

  call(method, params, onResponse) {
    // A subscription may rightly wait for the database, so a late response alone ends nothing.
    if (!this.#expecting) this.#expect(() => this.#probe());
    this.#calls.set(++this.#lastId, onResponse);
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id: this.#lastId, method, params }));
  }

  /** Runs work later, unless the connection ends first. */
  later(ms, work) {
    const timer = setTimeout(() => this.#timers.delete(timer) && work(), Math.min(ms, MAX_TIMER_MS));
    this.#timers.add(timer);
  }

  end() {
    clearTimeout(this.#watchdog);
    this.#timers.forEach(clearTimeout);
    this.#socket.onopen = this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.onerror = () => {};
    this.#socket.close();
  }

  #watch(ms, onSilence) {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(onSilence, Math.min(ms, MAX_TIMER_MS));
  }

  #expect(onSilence) {
    this.#expecting = true;
    this.#watch(this.#limits.timeoutMs, onSilence);
  }

  #heard() {
    this.#expecting = false;
    this.#watch(this.#limits.heartbeatMs, () => this.#probe());
  }

  /** A page cannot see the server's pings. The refusal of an unknown method does as well. */
  #probe() {
    this.#expect(this.#onLost);
    this.call("ping");
  }

  #receive({ id, result, error, method, params }) {
    this.#heard();
    if (method) {
      this.subscriptions.get(params.subscription_id)?.receive(method, params);
      return;
    }
    const onResponse = this.#calls.get(id);
    this.#calls.delete(id);
    onResponse?.(error && new LiveError(error), result);
  }
}

/** The rows of one subscription, through any number of connections. */
class Subscription {
  #rows = new Map();
  #seq;
  data = [];
  state = "ok";
  /** The server's id for it on the present connection. */
  id;
  /** Settles the promise of subscribe. It is unset once that is done. */
  starting;

  constructor(name, params, onData, onState) {
    Object.assign(this, { name, params, onData, onState });
  }

  receive(method, params) {
    if (method === "subscription:update") {
      this.update(params);
    } else if (method === "subscription:status") {
      this.setState(params.state);
    } else if (method === "subscription:volatile" && params.seq === this.#seq && this.#rows.has(params.key)) {
      const merge = (row, [path, value]) => withValue(row, path.split("."), value);
      this.#rows.set(params.key, Object.entries(params.fields).reduce(merge, this.#rows.get(params.key)));
      this.#publish();
    }
  }

  update({ seq = this.#seq, data, changed = data, removed = [] }) {
    if (data) this.#rows.clear();
    for (const key of removed) this.#rows.delete(key);
    for (const row of changed) this.#rows.set(row._key, row);
    this.#seq = seq;
    this.#publish();
  }

  setState(state) {
    if (state === this.state) return;
    this.state = state;
    this.onState(state);
  }

  #publish() {
    this.data = [...this.#rows.values()];
    this.onData(this.data);
  }
}

class Client {
  #url;
  #options;
  #subscriptions = new Set();
  #connection;
  #failures = 0;
  #reconnect;
  /** Why the client has ended, if it has. */
  #ended;

  constructor(url, {
    token, onConnection, onError = console.error, WebSocket = globalThis.WebSocket,
    retryMs = 250, heartbeatMs = 25_000, timeoutMs = 15_000,
  } = {}) {
    if (!token) throw new TypeError("connect needs options.token");
    if (!WebSocket) throw new TypeError("this runtime has no WebSocket; pass one as options.WebSocket");
    this.#url = url;
    this.#options = { token, onError, retryMs, heartbeatMs, timeoutMs, WebSocket };
    this.#options.onConnection = this.#guarded(onConnection);
    this.#open();
  }

  subscribe(name, params, onData, onState) {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      const kept = JSON.parse(JSON.stringify(params ?? {})); // The caller may change its object.
      const subscription = new Subscription(name, kept, this.#guarded(onData), this.#guarded(onState));
      const handle = {
        get data() { return subscription.data; },
        get state() { return subscription.state; },
        unsubscribe: () => this.#unsubscribe(subscription),
      };
      subscription.starting = { resolve: () => resolve(handle), reject };
      this.#subscriptions.add(subscription);
      if (this.#connection?.authenticated) this.#request(this.#connection, subscription);
    });
  }

  close(cause = new Error("the client is closed")) {
    this.#ended ??= cause;
    clearTimeout(this.#reconnect);
    this.#disconnect();
    this.#rejectStarting(cause);
  }

  /** Keeps an exception in the application's callback from breaking the client. */
  #guarded(callback) {
    return (value) => {
      try {
        callback?.(value);
      } catch (error) {
        this.#options.onError(error);
      }
    };
  }

  #pause(failures) {
    return this.#options.retryMs * Math.min(2 ** failures, 40) * (0.5 + Math.random() / 2);
  }

  #open() {
    const connection = new Connection(new this.#options.WebSocket(this.#url), this.#options, {
      onOpen: () => this.#authenticate(connection),
      onLost: () => this.#reopen(),
    });
    this.#connection = connection;
  }

  #reopen() {
    this.#reconnect = setTimeout(() => this.#open(), this.#pause(this.#failures++));
    this.#disconnect();
  }

  #disconnect() {
    const connection = this.#connection;
    this.#connection = undefined;
    connection?.end();
    if (connection?.authenticated) this.#options.onConnection(false);
  }

  async #authenticate(connection) {
    const { token: source } = this.#options;
    let token;
    try {
      token = typeof source === "function" ? await source() : source;
    } catch (error) {
      if (connection === this.#connection) this.#notAuthenticated(connection, error);
      return;
    }
    if (connection !== this.#connection) return;
    connection.call("auth", { token }, (error) => {
      if (error) return this.#notAuthenticated(connection, error);
      const left = expiryOf(token) - Date.now();
      if (typeof source === "function" && left > 0) {
        connection.later(Math.max(left / 2, this.#options.retryMs), () => this.#authenticate(connection));
      }
      if (connection.authenticated) return;
      connection.authenticated = true;
      this.#failures = 0;
      for (const subscription of this.#subscriptions) this.#request(connection, subscription);
      this.#options.onConnection(true);
    });
  }

  #notAuthenticated(connection, error) {
    if (connection.authenticated && error.code !== IDENTITY_CHANGED) { // The old token still holds.
      connection.later(this.#pause(4), () => this.#authenticate(connection));
      this.#options.onError(error);
      return;
    }
    const rejected = error.code !== IDENTITY_CHANGED && this.#rejectStarting(error);
    if (error.code === TOKEN_REFUSED && typeof this.#options.token !== "function") {
      this.close(error); // The same token would only be refused again.
    } else {
      this.#reopen();
    }
    if (!rejected) this.#options.onError(error);
  }

  /** Reports whether any promise was waiting. */
  #rejectStarting(error) {
    const starting = [...this.#subscriptions].filter((subscription) => subscription.starting);
    for (const subscription of starting) {
      this.#subscriptions.delete(subscription);
      subscription.starting.reject(error);
    }
    return starting.length > 0;
  }

  #request(connection, subscription, failures = 0) {
    if (!this.#subscriptions.has(subscription)) return;
    subscription.id = undefined;
    connection.call(`subscribe_${subscription.name}`, subscription.params, (error, result) => {
      const { starting } = subscription;
      if (!this.#subscriptions.has(subscription)) {
        if (result) connection.call(`unsubscribe_${subscription.name}`, { subscription_id: result.subscription_id });
      } else if (result) {
        subscription.starting = undefined;
        subscription.id = result.subscription_id;
        connection.subscriptions.set(subscription.id, subscription);
        subscription.setState(result.state ?? "ok");
        subscription.update(result);
        starting?.resolve();
      } else if (starting) {
        this.#subscriptions.delete(subscription);
        starting.reject(error);
      } else { // It was served before the reconnect, and may be again.
        connection.later(this.#pause(failures), () => this.#request(connection, subscription, failures + 1));
        if (failures > 0) return;
        subscription.update({ data: [] });
        subscription.setState("errored");
        this.#options.onError(error);
      }
    });
  }

  #unsubscribe(subscription) {
    this.#subscriptions.delete(subscription);
    const confirmed = this.#connection?.subscriptions;
    if (confirmed?.get(subscription.id) === subscription) {
      confirmed.delete(subscription.id);
      this.#connection.call(`unsubscribe_${subscription.name}`, { subscription_id: subscription.id });
    }
  }
}

/** Returns a copy of a document with a value at a path, so that earlier results stay as they were. */
function withValue(document, [name, ...rest], value) {
  return { ...document, [name]: rest.length ? withValue(document?.[name], rest, value) : value };
}

/** Returns a JWT's expiry in milliseconds, or NaN for any other token. */
function expiryOf(token) {
  try {
    return JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).exp * 1000;
  } catch {
    return NaN;
  }
}

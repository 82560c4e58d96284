// Keeps the servers of a program that names no address off the machine's other interfaces.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port !== "number" || typeof rest[0] === "string") return listen.call(this, port, ...rest);
  // Given a host, listen binds only after a look-up, and the program reads the port at once.
  if (rest[0]) this.once("listening", rest[0]);
  this._listen2("127.0.0.1", port, 4);
  return this;
};

// Sends each message on to every other socket. Given a file, it first commits the message there.
import Database from "better-sqlite3";
import { WebSocketServer } from "ws";

const [port, file] = process.argv.slice(2);
const SETUP = "pragma journal_mode = WAL; pragma synchronous = FULL; create table updates (body blob)";
const insert = file && new Database(file).exec(SETUP).prepare("insert into updates values (?)");
const server = new WebSocketServer({ host: "127.0.0.1", port: Number(port) });
server.on("connection", (socket) => {
  socket.on("error", () => {});
  socket.on("message", (data) => {
    insert?.run(data);
    for (const other of server.clients) if (other !== socket) other.send(data, { binary: false });
  });
});

import { text } from "node:stream/consumers";
import { createClient } from "@redis/client";

const guests = {
  name: "guests",
  async configureServer(server) {
    // The client keeps trying until the database is there.
    const database = createClient({ socket: { path: `${process.env.TMPDIR}/redis.socket` } });
    await database.on("error", () => {}).connect();
    server.middlewares.use("/guests", async (request, response) => {
      if (request.method === "POST") await database.rPush("guests", await text(request));
      response.end(JSON.stringify(await database.lRange("guests", 0, -1)));
    });
  },
};

export default { plugins: [guests], server: { host: "127.0.0.1", port: 5173, strictPort: true } };

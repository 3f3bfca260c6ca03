const { Client } = require("pg");

async function main() {
  const client = new Client({ connectionString: process.env.PGSTEEL_DSN });
  await client.connect();
  const register = (script) => client.query("SELECT steel.register($1, $2, $3)", ["lines", "net", script]);

  await client.query("BEGIN");
  await client.query("CREATE TABLE lines (id int PRIMARY KEY, qty int, price numeric, net numeric(14,2))");
  await register("(* $qty $price)");
  await client.query("COMMIT");
  await client.query("INSERT INTO lines VALUES ($1, $2, $3)", [1, 3, "19.99"]);
  await client.query("SELECT steel.wait()");
  console.log((await client.query("SELECT net FROM lines")).rows[0].net);

  await register("(* $qty $pricee)").catch((error) => console.log(error.code));
  await client.end();
}

main();

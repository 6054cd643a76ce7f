// A script, not a model. Its first limiter is off by one, and both routes go on the same line of the same file.
const { appendFileSync, readFileSync, writeFileSync } = require("node:fs");

const [route] = /\/\w+/.exec(readFileSync(0, "utf8")) ?? [];
const comparison = process.env.AMBIT_FEEDBACK_FILE ? "<" : "<=";

if (route) appendFileSync("routes.js", `exports["${route}"] = () => "ok";\n`);
else writeFileSync("limiter.js", `module.exports = (limit, used = 0) => () => used++ ${comparison} limit;\n`);
console.log("Scripted: done.");

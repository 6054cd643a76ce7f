const assert = require("node:assert");

for (const route of Object.values(require("./routes.js"))) assert.equal(typeof route(), "string");
console.log("All tests pass.");

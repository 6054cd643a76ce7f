tasks:
  - id: limiter
    title: Add a rate limiter
    prompt: Write limiter.js, which lets through a given number of calls.
    check: node -e 'const ok = require("./limiter.js")(2); assert.deepEqual([ok(), ok(), ok()], [true, true, false])'
  - id: health
    title: Add a health route
    prompt: Add the route /health.
    check: grep -q /health routes.js
  - id: version
    title: Add a version route
    prompt: Add the route /version.
    check: grep -q /version routes.js

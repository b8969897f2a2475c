"""Load tests with locust: `make load`.

Importing locust has gevent patch the whole process, and the SDK hangs there. So the launcher (`__main__`,
`options`, `stage`, `generators`, `outcome`) uses the SDK and never imports locust, and the generators
(`locustfile` and what it imports) use the stubs. They share only `plan` and `journal`.
"""

version: v2
lint:
  use: [STANDARD, COMMENTS]
  # RPCs return the resource itself, as in Google's API guidelines, so REST needs no envelope.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME]
  # The session's messages are frames, not requests.
  ignore_only:
    RPC_REQUEST_STANDARD_NAME: [waypost/v1/session.proto]
breaking:
  # The strictest set, which keeps generated code compiling as well as the wire format.
  use: [FILE]

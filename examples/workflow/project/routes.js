exports["/"] = () => "hello";

"""Many cameras as one service: a process for each, with readings over HTTP and MQTT."""

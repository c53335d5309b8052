/* Assertions for the C hosts. */
#define CHECK(condition)                                                            \
  if (!(condition)) {                                                               \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, rppg_last_error()); \
    exit(1);                                                                        \
  }
#define REFUSED(call, code, cause) CHECK((call) == (code) && strstr(rppg_last_error(), cause))

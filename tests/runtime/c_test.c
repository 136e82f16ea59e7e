/* SPDX-License-Identifier: MIT */
/* The header is C, and no NULL crashes the library. The argument is a program that adds. */
#include <ane/runtime.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      printf("line %d: %s: %s\n", __LINE__, #condition, ane_error_message()); \
      return 1;                                                               \
    }                                                                         \
  } while (0)
#define INVALID(call) CHECK((call) == ANE_ERROR_INVALID_ARGUMENT)

static int refuses_null(void) {
  ane_program* program = (ane_program*)1;
  ane_buffer* buffer;
  ane_request* request = NULL;
  uint64_t value;
  void* data;
  int fd = 0;

  INVALID(ane_device_open("emulator", 0, NULL));
  INVALID(ane_device_query(NULL, ANE_DEVICE_SOC, &value));
  CHECK(strcmp(ane_error_message(), "device is NULL") == 0);
  INVALID(ane_program_load_file(NULL, NULL, 0, &program));
  CHECK(program == NULL);
  INVALID(ane_program_load(NULL, NULL, 0, 0, &program));
  INVALID(ane_buffer_create(NULL, 1, 0, &buffer));
  INVALID(ane_buffer_export(NULL, &fd));
  CHECK(fd == -1);
  INVALID(ane_buffer_begin_access(NULL, 0, 0, ANE_ACCESS_READ, 0, &data));
  INVALID(ane_buffer_write_tensor(NULL, 0, NULL, ANE_TYPE_FLOAT16, NULL, 0));
  INVALID(ane_request_create(NULL, 0, &request));
  INVALID(ane_request_bind(NULL, NULL, NULL, 0));
  INVALID(ane_request_wait(NULL, 0));
  INVALID(ane_submit(NULL, 1, ANE_PRIORITY_NORMAL, 0));
  INVALID(ane_submit(&request, 1, ANE_PRIORITY_NORMAL, 0));
  CHECK(ane_port_get_name(ane_procedure_get_input(ane_program_get_procedure(NULL, 0), 0)) == NULL);
  CHECK(strcmp(ane_status_name(ANE_ERROR_BUSY), "ANE_ERROR_BUSY") == 0);
  ane_request_free(NULL);
  ane_buffer_free(NULL);
  ane_program_free(NULL);
  ane_device_close(NULL);
  return 0;
}

static int adds(const char* path) {
  ane_device* device;
  ane_program* program;
  ane_request* request;
  const ane_procedure* add;
  float values[60] = {1.5F};

  CHECK(ane_device_open(NULL, 0, &device) == ANE_OK);
  CHECK(ane_program_load_file(device, path, 0, &program) == ANE_OK);
  add = ane_program_get_procedure(program, 0);
  CHECK(ane_request_create(add, 0, &request) == ANE_OK);
  for (size_t i = 0; i < ane_procedure_get_input_count(add); i++) {
    CHECK(ane_request_write(request, ane_procedure_get_input(add, i), ANE_TYPE_FLOAT32, values,
                            sizeof values) == ANE_OK);
  }
  CHECK(ane_request_run(request) == ANE_OK);
  CHECK(ane_request_read(request, ane_procedure_find_output(add, "sum"), ANE_TYPE_FLOAT32, values,
                         sizeof values) == ANE_OK);
  CHECK(values[0] == 3 && values[59] == 0);
  ane_device_close(device);
  ane_program_free(program);
  ane_request_free(request);
  return 0;
}

int main(int argc, char** argv) { return argc != 2 || refuses_null() || adds(argv[1]); }

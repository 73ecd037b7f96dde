// A CUDA program for tasks to start. For each line "VALUE CODE" it prints VALUE, or ERROR if its context
// is dead. A CODE other than 0 kills that context first. It never exits for an error.
//
//   echo_program DEVICE                  reads stdin
//   echo_program DEVICE PORT_FILE STOP   serves loopback, one line a connection, until the file STOP exists
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

static int answer(FILE *in, int out) {
  long value;
  int code;
  if (fscanf(in, "%ld %d", &value, &code) != 2) return 0;
  if (code) driver.simulated_control(KILL, code);
  return driver.cuCtxSynchronize() ? dprintf(out, "ERROR\n") : dprintf(out, "%ld\n", value);
}

static int serve(const char *port_file, const char *stop) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  int server = socket(AF_INET, SOCK_STREAM, 0);
  FILE *port = fopen(port_file, "w");
  if (!port || bind(server, (struct sockaddr *)&address, size) || listen(server, 16)) return 1;
  getsockname(server, (struct sockaddr *)&address, &size);
  fprintf(port, "%d\n", ntohs(address.sin_port));
  fclose(port);
  while (access(stop, F_OK) && !access(port_file, F_OK)) {
    if (poll(&(struct pollfd){.fd = server, .events = POLLIN}, 1, 50) <= 0) continue;
    FILE *client = fdopen(accept(server, NULL, NULL), "r");
    answer(client, fileno(client));
    fclose(client);
  }
  return 0;
}

int main(int count, char **arguments) {
  if (count < 2 || workload_open(atoi(arguments[1]))) return 2;
  const char *lines = getenv("STICKY_LINES");
  if (lines) driver.simulated_control(STICKY_LINES, atoi(lines));
  if (count == 4) return serve(arguments[2], arguments[3]);
  while (answer(stdin, STDOUT_FILENO) > 0) {
  }
  return 0;
}

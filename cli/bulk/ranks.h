/* The processes that mpirun or srun started for one job, and messages between them over Open MPI,
 * which is loaded only then. Use these from one thread at a time. If a message can't be passed,
 * MPI ends every rank. */
#pragma once

#include "base/buffer.h"

/* Both come from the launcher's variables, and need no ranks_open. With no launcher there is one
 * rank, which is the first. */
size_t ranks_count(void);
bool ranks_is_first(void);

/* Waits for every rank to arrive. */
lq_status ranks_open(lq_error *error);
void ranks_close(void);

typedef struct message {
    size_t rank;
    int kind;
    buffer body;
} message;

void ranks_send(size_t rank, int kind, const buffer *body);
/* Replaces `received` with a message from any rank. False if none is there. */
bool ranks_poll(message *received);
/* The same, but sleeps until one comes. */
void ranks_receive(message *received);
/* Sleeps between polls, longer for each one in a row that found nothing. */
void ranks_rest(unsigned *empty_polls);

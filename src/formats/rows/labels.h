/* What a label, as somebody wrote it, means. */
#pragma once

#include "formats/rows/glue.h"

/* Whether a cell is one of the task's labels. With no task, whether it is a number. */
bool label_fits(const glue_task *task, span label);

/* Puts a PEFT adapter on a model, in one of two ways.
 *
 * Any adapter that keeps the model's shapes becomes a list of changes to its graph, which a back
 * end runs for the rows that choose it. A model's own adapter may do more: its saved tensors go
 * into the checkpoint before the graph is built, and a pair that no back end could run is merged.
 */
#pragma once

#include "graph/changes.h"
#include "models/adapters/peft.h"
#include "models/common/spec.h"

/* ---- changes.c ---- */

/* The changes of the spec's own adapter, or of another for a spec that has none. They refer to the
 * adapter's file, except that a table needs only `memory` and the spec. With `merges`, pairs are
 * given as new weights, and likewise. The caller frees `changes`, even after a failure. */
lq_status adapter_changes(const model_spec *spec, const peft_adapter *adapter, bool merges,
                          arena *memory, change_list *changes, lq_error *error);

/* ---- own.c: the steps of opening a spec, in their order ---- */

/* Gives the spec its adapter, if `adapter_path` or `*path` names one. In the second case, `*path`
 * becomes that of the base. */
lq_status adapter_open_own(model_spec *spec, const char **path, const char *adapter_path,
                           lq_error *error);
/* Makes the source that of the adapted model, but for the pairs. */
lq_status adapter_overlay(model_spec *spec, lq_error *error);
/* Merges the pairs that only a tensor can take. If there were any, the graph is `stale`. */
lq_status adapter_merge_tensors(model_spec *spec, bool *stale, lq_error *error);
/* Parts tied weights of which only one was saved, and unless `runs_pairs`, merges the pairs. */
lq_status adapter_finish_graph(model_spec *spec, bool runs_pairs, lq_error *error);

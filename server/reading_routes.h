/* The requests of the routes that only read their inputs. */
#pragma once

#include "server/parameters.h"
#include "server/request.h"

typedef lq_status route_reader(api_request *self, parameters *body, const service *served);

route_reader read_embedding, read_classification, read_tagging, read_questions, read_filling,
    read_reranking;

#include "engine/matching/matcher.hpp"

#include <vector>

#include "base/counters.hpp"
#include "engine/event.hpp"

namespace dunlin {
namespace {

Counter unexpected_messages("unexpected_messages", "Messages that arrived before their receive");

Event unexpected_message_event("unexpected_message", "context|source|tag|bytes",
                               "An application message has arrived before its receive");

}  // namespace

void truncate_receive(Request& receive, Bytes message_bytes) {
  Status& status = receive.status;
  status.bytes = receive.buffer.size();
  receive.set_error({ErrorClass::truncate,
                     format_text("the message from rank {} with tag {} has {} bytes, but the "
                                 "buffer holds only {}",
                                 status.source, status.tag, message_bytes, status.bytes)});
}

void Matcher::enqueue_unexpected(UnexpectedMessage& message, Connection& connection,
                                 packet::MatchHeader header, Bytes size) {
  message.connection = &connection;
  message.size = size;
  message.source = header.source;
  message.sequence_number = connection.matching.received_count;
  unexpected_.add(message, {header.context, connection.peer, header.tag});
  ++connection.reference_count;
  ++connection.matching.unexpected_count;
  unexpected_messages.add();
  if (is_internal(header.context)) return;
  unexpected_message_event.raise_event({static_cast<std::int64_t>(header.context), header.source,
                                        header.tag, static_cast<std::int64_t>(size)},
                                       &vci_);
}

UnexpectedMessage* Matcher::find_unexpected(MatchKey key, packet::SequenceNumber sequence_number) {
  const UnexpectedMessage* first = unexpected_.find_first(key);
  for (const UnexpectedMessage::Entry* entry = first ? first->entries.data() : nullptr; entry;
       entry = entry->next) {
    if (entry->match_key == key && entry->message->sequence_number == sequence_number) {
      return entry->message;
    }
  }
  return nullptr;
}

void Matcher::dequeue_unexpected(UnexpectedMessage& message) {
  unexpected_.remove(message);
  --message.connection->matching.unexpected_count;
}

void Matcher::destroy_unexpected(UnexpectedMessage& message) {
  Connection& connection = *message.connection;
  if (connection.reassembly.unexpected_message == &message) {
    connection.reassembly.unexpected_message = nullptr;
  }
  --connection.reference_count;
  message.destroy();
}

void Matcher::fail_posted_receives(Connection& connection) {
  std::vector<Request*> receives;
  posted_.for_each([&](Request& receive) {
    if (receive.match_key.peer == connection.peer) receives.push_back(&receive);
  });
  for (Request* receive : receives) {
    remove_posted(*receive, &connection);
    fail_request(connection, *receive);
  }
}

}  // namespace dunlin

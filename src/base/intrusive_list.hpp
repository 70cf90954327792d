#pragma once

namespace dunlin {

// The base class of an element of IntrusiveList<T>. An element is in at most one list.
template <class T>
struct ListNode {
  T* next = nullptr;
  T* previous = nullptr;
};

// A non-owning doubly linked list that does not allocate.
template <class T>
class IntrusiveList {
 public:
  bool empty() const { return first_ == nullptr; }
  T* front() const { return first_; }

  void push_back(T& item) {
    item.next = nullptr;
    item.previous = last_;
    (last_ ? last_->next : first_) = &item;
    last_ = &item;
  }

  void push_front(T& item) {
    item.previous = nullptr;
    item.next = first_;
    (first_ ? first_->previous : last_) = &item;
    first_ = &item;
  }

  void remove(T& item) {
    (item.previous ? item.previous->next : first_) = item.next;
    (item.next ? item.next->previous : last_) = item.previous;
  }

  T* pop_front() {
    T* item = first_;
    if (!item) return nullptr;
    first_ = item->next;
    (first_ ? first_->previous : last_) = nullptr;
    return item;
  }

  // Moves all of `other` to the end of this list.
  void splice(IntrusiveList& other) {
    if (other.empty()) return;
    other.first_->previous = last_;
    (last_ ? last_->next : first_) = other.first_;
    last_ = other.last_;
    other = {};
  }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

}  // namespace dunlin

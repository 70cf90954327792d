#include "datatype/lookup.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "base/error.hpp"
#include "base/no_destructor.hpp"
#include "datatype/description.hpp"
#include "datatype/floats.hpp"
#include "datatype/named_types.hpp"

namespace dunlin {
namespace {

struct FortranKind {
  TypeClass type_class;
  TypeId id;
  int precision;
  int range;
};

// gfortran's kinds, smallest first.
constexpr int extended_precision = has_x87_long_double ? 18 : 0;
constexpr std::array<FortranKind, 13> kinds{{
    {TypeClass::integer, TypeId::integer1, 0, 2},
    {TypeClass::integer, TypeId::integer2, 0, 4},
    {TypeClass::integer, TypeId::integer4, 0, 9},
    {TypeClass::integer, TypeId::integer8, 0, 18},
    {TypeClass::integer, TypeId::integer16, 0, 38},
    {TypeClass::real, TypeId::real4, 6, 37},
    {TypeClass::real, TypeId::real8, 15, 307},
    {TypeClass::real, TypeId::c_long_double, extended_precision, 4931},
    {TypeClass::real, TypeId::real16, 33, 4931},
    {TypeClass::complex, TypeId::complex8, 6, 37},
    {TypeClass::complex, TypeId::complex16, 15, 307},
    {TypeClass::complex, TypeId::c_long_double_complex, extended_precision, 4931},
    {TypeClass::complex, TypeId::complex32, 33, 4931},
}};

TypeId select_kind(TypeClass type_class, int precision, int range) {
  if (precision == undefined && range == undefined) {
    fail(ErrorClass::arg, "a Fortran kind needs a precision or a range that is not MPI_UNDEFINED");
  }
  for (const FortranKind& kind : kinds) {
    if (kind.type_class == type_class && kind.precision >= precision && kind.range >= range) {
      return kind.id;
    }
  }
  fail(ErrorClass::arg, "no Fortran kind has {} digits and a range of {}", std::max(precision, 0),
       std::max(range, 0));
}

Contents make_kind_contents(TypeClass type_class, int precision, int range) {
  const Argument precision_argument(Argument::Kind::integer, precision);
  const Argument range_argument(Argument::Kind::integer, range);
  if (type_class == TypeClass::integer) return {Combiner::f90_integer, false, {range_argument}};
  return {type_class == TypeClass::real ? Combiner::f90_real : Combiner::f90_complex,
          false,
          {precision_argument, range_argument}};
}

}  // namespace

Datatype& find_type_by_size(TypeClass type_class, int size) {
  const auto [first, last] =
      type_class == TypeClass::integer ? std::pair(TypeId::integer1, TypeId::integer16)
      : type_class == TypeClass::real  ? std::pair(TypeId::real2, TypeId::real16)
                                       : std::pair(TypeId::complex4, TypeId::complex32);
  for (Datatype* type = &Datatype::get_named(first); type <= &Datatype::get_named(last); ++type) {
    if (static_cast<int>(type->size()) == size) return *type;
  }
  fail(ErrorClass::arg, "size is {}, but no type of this class has that many bytes", size);
}

Datatype* find_pair_type(const Datatype& value, const Datatype& index) {
  if (!value.is_predefined() || !index.is_predefined()) return nullptr;
  for (std::uint32_t i = 1; i < type_id_count; ++i) {
    const NamedType& pair = get_named_type(static_cast<TypeId>(i));
    if (pair.value == value.get_id() && pair.index == index.get_id()) {
      return &Datatype::get_named(pair.id);
    }
  }
  return nullptr;
}

Datatype& get_fortran_kind_type(TypeClass type_class, int precision, int range) {
  static constinit std::mutex mutex;
  static NoDestructor<std::map<std::tuple<TypeClass, int, int>, Ref<Datatype>>> types_by_kind;
  const TypeId id = select_kind(type_class, precision, range);
  const std::scoped_lock lock(mutex);
  Ref<Datatype>& type = (*types_by_kind)[{type_class, precision, range}];
  if (!type) {
    type = make_ref<Datatype>(Datatype::get_named(id).get_description().map,
                              make_kind_contents(type_class, precision, range));
    type->commit();
  }
  return *type;
}

bool is_fortran_kind(const Datatype& type) {
  const Combiner combiner = type.get_description().contents.combiner;
  return combiner == Combiner::f90_integer || combiner == Combiner::f90_real ||
         combiner == Combiner::f90_complex;
}

}  // namespace dunlin
